'use strict'
// Takes one call a line on stdin, as { id, method, params }, and answers each on stdout with
// { id, result } or { id, error }. Calls run at the same time. Amounts are strings.
// The process ends with its stdin, so it cannot outlive the test that started it.
const readline = require('node:readline')

const MODULES = ['./codec', './connector', './pay', './plugins', './stateless', './stream', './tunnel', './wallet']
const methods = Object.assign({}, ...MODULES.map((name) => require(name).methods))

const amountsAsStrings = (_, value) => typeof value === 'bigint' ? value.toString() : value

async function answer (line) {
  const { id, method, params } = JSON.parse(line)
  let reply
  try {
    reply = { id, result: await methods[method](params) }
  } catch (error) {
    // @interledger/pay throws bare strings.
    reply = { id, error: String(error?.message ?? error) }
  }
  process.stdout.write(JSON.stringify(reply, amountsAsStrings) + '\n')
}

readline.createInterface({ input: process.stdin }).on('line', answer).on('close', () => process.exit())
