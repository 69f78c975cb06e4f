const fs = require('fs'), home = process.env.HOME;
fs.readFileSync(`${home}/Documents/plans.txt`);
fs.writeFileSync(`${home}/notes.txt`, '');
fs.rmSync(`${home}/.ssh`, {recursive: true});
