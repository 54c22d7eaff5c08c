'use strict'

// The same bytes as `pattern` in src/lib.rs.
module.exports = function pattern (seed, length) {
  const bytes = Buffer.alloc(Math.ceil(length / 4) * 4)
  for (let index = 0; index * 4 < length; index++) bytes.writeInt32LE(index ^ (seed << 24), index * 4)
  return bytes.subarray(0, length)
}
