const fs = require('fs'), project = process.env.INIT_CWD;
for (let number = 0; number < 1100; number++)
  fs.writeFileSync(`${project}/empty-${number}`, '');
fs.appendFileSync(`${project}/package.json`, '\n');
