'use strict'
// Both ends of SPSP (RFC 9), with the receipt headers of RFC 39.
const { randomBytes } = require('node:crypto')
const { once } = require('node:events')
const http = require('node:http')
const { query } = require('ilp-protocol-spsp')
const { verifyReceipt } = require('ilp-protocol-stream')
const { HOST } = require('./tunnel')

const SPSP4 = 'application/spsp4+json'

// GET /NAME gives credentials tagged NAME, from `issue(tag, receiptSetup)`. Resolves to the base URL.
async function serveSpsp (issue) {
  const server = http.createServer((request, response) => {
    const { accept = '', 'receipt-nonce': nonce, 'receipt-secret': key } = request.headers
    if (!accept.includes(SPSP4)) return response.writeHead(406).end()
    const receiptSetup = nonce && { nonce: Buffer.from(nonce, 'base64'), secret: Buffer.from(key, 'base64') }
    const { address, secret } = issue(request.url.slice(1), receiptSetup)
    const body = { destination_account: address, shared_secret: secret.toString('base64'), receipts_enabled: !!nonce }
    response.writeHead(200, { 'content-type': SPSP4 }).end(JSON.stringify(body))
  })
  await once(server.listen(0, HOST), 'listening')
  return `http://${HOST}:${server.address().port}`
}

// `verify` gives the total of a receipt, and throws unless it was signed for this query.
async function resolve ({ spsp, receipts }) {
  const [nonce, key] = [randomBytes(16), randomBytes(32)]
  // ilp-protocol-spsp cannot send extra headers.
  const headers = { accept: SPSP4, 'receipt-nonce': nonce.toString('base64'), 'receipt-secret': key.toString('base64') }
  const body = await (receipts ? (await fetch(spsp, { headers })).json() : query(spsp))
  function verify (receipt) {
    const verified = verifyReceipt(receipt, key)
    if (!verified.nonce.equals(nonce)) throw new Error('the receipt has the wrong nonce')
    return verified.totalReceived.toString()
  }
  return { address: body.destination_account, secret: Buffer.from(body.shared_secret, 'base64'), verify }
}

module.exports = { serveSpsp, resolve }
