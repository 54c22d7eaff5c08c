'use strict'
// Runs the program of ../wasm, which gets no imports, and prints the report that it leaves in memory.
const fs = require('node:fs')

const { main, memory } = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(process.argv[2]))).exports
try {
  process.exitCode = main(0, 0)
} finally {
  const report = /<REPORT>([^\0]+?)<REPORT>/.exec(Buffer.from(memory.buffer).toString())
  console.log(report ? report[1].trimEnd() : 'the program left no report')
}
