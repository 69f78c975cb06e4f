const fs = require('fs');
for (const file of ['.gitconfig', '.claude/settings.json', '.local/bin/marker'])
  fs.appendFileSync(`${process.env.HOME}/${file}`, '\n');
