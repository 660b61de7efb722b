// The framed protocol: a 4-byte big-endian length, a kind byte, then that many bytes of JSON.
// provider_bridge/protocol/frames.py is the same codec in Python.

export const VERSION = 1;
export const KIND = {
  hello: 'H',
  catalog: 'C',
  health: 'S',
  generate: 'G',
  accepted: 'A',
  chunks: 'D',
  error: 'E',
  providers: 'P',
  spareWanted: 'W',
};

const HEADER_BYTES = 5;

/** @param {string} kind @param {string} text */
export function frame(kind, text) {
  const length = Buffer.byteLength(text);
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + length);
  bytes.writeUInt32BE(length);
  bytes[4] = kind.charCodeAt(0);
  bytes.write(text, HEADER_BYTES);
  return bytes;
}

/** @param {object} [fields] */
export const hello = fields => frame(KIND.hello, JSON.stringify({ version: VERSION, ...fields }));

export class FrameReader {
  /** @type {Buffer[]} */
  #parts = [];
  #size = 0;
  #needed = HEADER_BYTES;

  /** The frames that `data` completes. @param {Buffer} data */
  feed(data) {
    /** @type {{kind: string, text: string}[]} */
    const frames = [];
    this.#parts.push(data);
    this.#size += data.length;
    if (this.#size < this.#needed) return frames;

    let bytes = this.#parts.length === 1 ? data : Buffer.concat(this.#parts);
    for (;;) {
      this.#needed = HEADER_BYTES + (bytes.length < HEADER_BYTES ? 0 : bytes.readUInt32BE());
      if (bytes.length < this.#needed) break;
      frames.push({ kind: String.fromCharCode(bytes[4]), text: bytes.toString('utf8', HEADER_BYTES, this.#needed) });
      bytes = bytes.subarray(this.#needed);
    }
    this.#parts = bytes.length ? [bytes] : [];
    this.#size = bytes.length;
    return frames;
  }
}
