'use strict'
// @interledger/stream-receiver behind Node's own HTTP server, for benches/benches/links. It prints
// its port, and then its CPU time in nanoseconds for each line that it reads. It ends with its input.
const http = require('node:http')
const readline = require('node:readline')
const { StreamServer } = require('@interledger/stream-receiver')
const { deserializeIlpPrepare, isIlpReply, serializeIlpReply } = require('ilp-packet')

const [serverAddress, secret, token] = process.argv.slice(2)
const receiver = new StreamServer({ serverAddress, serverSecret: Buffer.from(secret, 'hex') })

const server = http.createServer({ noDelay: true }, (request, response) => {
  if (request.headers.authorization !== `Bearer ${token}`) return response.writeHead(401).end()
  const chunks = []
  request.on('data', (chunk) => chunks.push(chunk)).on('end', () => {
    const money = receiver.createReply(deserializeIlpPrepare(Buffer.concat(chunks)))
    const reply = serializeIlpReply(isIlpReply(money) ? money : money.accept())
    response.writeHead(200, { 'content-type': 'application/octet-stream', 'content-length': reply.length }).end(reply)
  })
})
server.listen(0, '127.0.0.1', () => process.stdout.write(`${server.address().port}\n`))

readline.createInterface({ input: process.stdin }).on('close', () => process.exit()).on('line', () => {
  const { user, system } = process.cpuUsage()
  process.stdout.write(`${(user + system) * 1000}\n`)
})
