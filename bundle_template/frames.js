// The framed protocol: a 4-byte big-endian length, a kind byte, then that many bytes of JSON.
// provider_bridge/protocol/frames.py is the same codec in Python.

import { StringDecoder } from 'node:string_decoder';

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
  heartbeat: 'B',
  body: 'Y',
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

/** It keeps none of the buffers that it is fed, so one can serve every read. */
export class FrameReader {
  #header = Buffer.alloc(HEADER_BYTES);
  #headerSize = 0;
  #missing = 0;
  #text = '';
  #decoder = new StringDecoder();

  /** The frames that `data` completes. @param {Buffer} data */
  feed(data) {
    /** @type {{kind: string, text: string}[]} */
    const frames = [];
    for (let at = 0; at < data.length; ) {
      if (this.#headerSize < HEADER_BYTES) {
        this.#header[this.#headerSize++] = data[at++];
        if (this.#headerSize < HEADER_BYTES) continue;
        this.#missing = this.#header.readUInt32BE();
      }
      const part = data.subarray(at, at + this.#missing);
      at += part.length;
      this.#missing -= part.length;
      this.#text += this.#decoder.write(part);
      if (this.#missing) break;
      frames.push({ kind: String.fromCharCode(this.#header[4]), text: this.#text + this.#decoder.end() });
      this.#headerSize = 0;
      this.#text = '';
    }
    return frames;
  }
}
