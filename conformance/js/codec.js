'use strict'
// ilp-protocol-stream's codec and cipher. A packet is described as
// [type, sequence, amount, ...frames], and a frame as [name, ...fields] in wire order, where a
// field is a number of one byte, or { uint }, { text } or { hex }.
const cipher = require('ilp-protocol-stream/dist/src/crypto')
const wire = require('ilp-protocol-stream/dist/src/packet')

function describeField (value) {
  if (typeof value === 'number') return value
  if (typeof value === 'string') return { text: value }
  return Buffer.isBuffer(value) ? { hex: value.toString('hex') } : { uint: value.toString() }
}

function describe ({ ilpPacketType, sequence, prepareAmount, frames }) {
  const fieldsOf = (frame) => Object.entries(frame).filter(([key]) => key !== 'type' && key !== 'name')
  const described = frames.map((frame) => [frame.name, ...fieldsOf(frame).map(([, value]) => describeField(value))])
  return [ilpPacketType, sequence.toString(), prepareAmount.toString(), ...described]
}

function build ([type, sequence, amount, ...frames]) {
  const value = (field) => field.uint ?? field.text ?? (field.hex === undefined ? field : Buffer.from(field.hex, 'hex'))
  return new wire.Packet(sequence, type, amount, frames.map(([name, ...fields]) => new wire[`${name}Frame`](...fields.map(value))))
}

const methods = {
  // Reads `envelope`, and on its own writes `packet`, padded to `padding` if that is given.
  async codec ({ secret: base64, cases }) {
    const secret = Buffer.from(base64, 'base64')
    const key = await cipher.generatePskEncryptionKey(secret)
    const fulfillmentKey = await cipher.generateFulfillmentKey(secret)
    return Promise.all(cases.map(async ({ envelope: hex, packet: description, padding }) => {
      const envelope = Buffer.from(hex, 'hex')
      const packet = build(description)
      return {
        read: describe(await wire.Packet.decryptAndDeserialize(key, envelope)),
        fulfillment: (await cipher.generateFulfillment(fulfillmentKey, envelope)).toString('hex'),
        packetId: (await cipher.generateIncomingPacketId(secret, packet.sequence)).toString('hex'),
        plaintext: packet._serialize().toString('hex'),
        envelope: (await packet.serializeAndEncrypt(key, padding ?? undefined)).toString('hex')
      }
    }))
  }
}

module.exports = { methods }
