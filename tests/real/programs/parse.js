// Usage: node parse.js ACORN. It has that copy of the parser Acorn parse its own source for 3 s.
const acorn = require(process.argv[2]);
const source = require("fs").readFileSync(process.argv[2], "utf8");

for (const end = Date.now() + 3000; Date.now() < end; ) acorn.parse(source, { ecmaVersion: 2020 });
