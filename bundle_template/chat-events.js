// A Chat Completions response as it may leave DSH. A model never sees the key, so its output stays as it is. Anything
// else could quote the key, and is masked or left out. What the events mean is for the daemon's decoder. No I/O.

import { StringDecoder } from 'node:string_decoder';
import { MASK, maskedValue, maskKeys, parsed } from './failure.js';

export class ChatEvents {
  isDone = false;
  #decoder = new StringDecoder();
  #firstCharacter = '';
  #afterCr = false;
  #line = '';
  #data = '';

  /** @param {string} model */
  constructor(model) {
    this.model = model;
  }

  /** How many characters are held back, until their event ends. */
  get unfinished() {
    return this.#line.length + this.#data.length;
  }

  /** Some servers answer a request for a stream with plain JSON. */
  get #isDocument() {
    return this.#firstCharacter === '{' || this.#firstCharacter === '[';
  }

  /** What `bytes` complete. @param {Uint8Array} bytes */
  feed(bytes) {
    let text = this.#decoder.write(bytes);
    if (!this.#firstCharacter) {
      text = text.trimStart();
      this.#firstCharacter = text.charAt(0);
    }
    if (this.#isDocument) {
      this.#line += text;
      return '';
    }
    const lines = (this.#afterCr && text[0] === '\n' ? text.slice(1) : text).split(/\r\n?|\n/);
    this.#afterCr = text.endsWith('\r');
    lines[0] = this.#line + lines[0];
    this.#line = lines.pop() ?? '';
    let events = '';
    for (const line of lines) events += this.#read(line);
    return events;
  }

  /** What is left once the body has ended: the document, or an event with no blank line after it. */
  end() {
    if (this.#isDocument) return this.#withoutKeys(this.#line);
    return (this.#line && this.#read(this.#line)) + this.#takeData();
  }

  /** @param {string} line */
  #read(line) {
    if (!line) return `${this.#takeData()}\n`;
    if (!line.startsWith('data:')) return `${maskKeys(line, this.model)}\n`;
    this.#data += this.#data ? `\n${line.slice(5)}` : line.slice(5);
    return '';
  }

  #takeData() {
    const data = this.#data.trim();
    this.#data = '';
    if (data === '[DONE]') this.isDone = true;
    else if (data) return `data:${this.#withoutKeys(data)}\n`;
    return data && `data:${data}\n`;
  }

  /** @param {string} text */
  #withoutKeys(text) {
    const event = parsed(text);
    if (event !== undefined) return JSON.stringify(this.#event(event));
    // Masking could change output that the daemon would still read. This way the call fails.
    return text.includes('"choices"') ? MASK : maskKeys(text, this.model).replaceAll('\n', ' ');
  }

  /** @param {any} event @returns {any} */
  #event(event) {
    if (Array.isArray(event)) return event.map(inner => this.#event(inner));
    const { model } = this;
    if (!Array.isArray(event?.choices)) return maskedValue(event, model);
    // The fields of `Event` and `Choice` in provider_bridge/apis/openai_chat/types.py.
    return {
      choices: event.choices.map((/** @type {any} */ choice) => ({
        delta: choice?.delta,
        message: choice?.message,
        finish_reason: maskedValue(choice?.finish_reason ?? undefined, model, 'reason'),
        native_finish_reason: maskedValue(choice?.native_finish_reason ?? undefined, model, 'reason'),
        usage: maskedValue(choice?.usage, model),
        error: maskedValue(choice?.error, model),
      })),
      usage: maskedValue(event.usage ?? undefined, model),
      x_groq: maskedValue(event.x_groq, model),
      error: maskedValue(event.error, model),
    };
  }
}
