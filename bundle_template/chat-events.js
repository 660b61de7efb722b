// A Chat Completions response as it may leave DSH. A model never sees the key, so its output stays as it is. Anything
// else could quote the key, and is masked or left out. What the events mean is for the daemon's decoder. No I/O.

import { StringDecoder } from 'node:string_decoder';
import { MASK, maskedValue, maskKeys, parsed } from './failure.js';

/** @typedef {Map<string, 'output' | 'masked' | Fields>} Fields */
/** @type {(rules: Record<string, 'output' | 'masked' | Fields>) => Fields} */
const fieldsOf = rules => new Map(Object.entries(rules));

// What is kept of an event that has output: the fields in provider_bridge/apis/openai_chat/types.py.
const DELTA = fieldsOf({
  content: 'output',
  refusal: 'output',
  tool_calls: 'output',
  function_call: 'output',
  reasoning: 'output',
  reasoning_content: 'output',
  reasoning_text: 'output',
  reasoning_details: 'output',
});
const CHOICE = fieldsOf({
  delta: DELTA,
  message: DELTA,
  finish_reason: 'masked',
  native_finish_reason: 'masked',
  usage: 'masked',
});
const EVENT = fieldsOf({ choices: CHOICE, usage: 'masked', x_groq: 'masked' });

const STARTS_AS_JSON = /^\s*[{[]/;
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;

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
    if (this.#isDocument) return this.#json(this.#line) ?? this.#unreadable(this.#line);
    return (this.#line && this.#read(this.#line)) + this.#takeData();
  }

  /** @param {string} line */
  #read(line) {
    if (!line) return `${this.#takeData()}\n`;
    const data = line.startsWith('data:') ? line.slice(5) : STARTS_AS_JSON.test(line) ? line : undefined;
    if (data === undefined) return `${maskKeys(line, this.model)}\n`;
    const whole = this.#data ? undefined : this.#json(data);
    if (whole) return `data:${whole}\n`;
    if (data.trim() === '[DONE]') {
      this.isDone = true;
      return `${this.#takeData()}data:[DONE]\n\n`;
    }
    this.#data += `${data}\n`;
    return '';
  }

  /** Of an event that has more than one line of it, or is not JSON. */
  #takeData() {
    const data = this.#data.trim();
    this.#data = '';
    return data && `data:${this.#json(data) ?? this.#unreadable(data)}\n`;
  }

  /** @param {string} text */
  #json(text) {
    if (!STARTS_AS_JSON.test(text) || text.endsWith('[DONE]')) return;
    const event = parsed(text, LONG_NUMBER.test(text) ? keepingDigits : undefined);
    return event && JSON.stringify(withoutKeys(event, this.model));
  }

  /** Masking could change output that the daemon would still read, so that fails the call. @param {string} text */
  #unreadable(text) {
    return text.includes('"choices"') ? MASK : maskKeys(text, this.model).replaceAll('\n', ' ');
  }
}

/** @param {any} event @param {string} model @returns {any} */
function withoutKeys(event, model) {
  if (Array.isArray(event)) return event.map(inner => withoutKeys(inner, model));
  const hasOutput = Array.isArray(event?.choices) && !hasError(event) && !event.choices.some(hasError);
  return hasOutput ? kept(event, EVENT, model) : maskedValue(event, model);
}

/** @param {any} part @param {Fields} fields @param {string} model @returns {any} */
function kept(part, fields, model) {
  if (Array.isArray(part)) return part.map(inner => kept(inner, fields, model));
  if (typeof part !== 'object' || !part) return maskedValue(part, model);
  /** @type {Record<string, unknown>} */
  const result = {};
  for (const name in part) {
    const rule = fields.get(name);
    if (!rule || part[name] === null) continue;
    if (rule === 'output') result[name] = part[name];
    else result[name] = rule === 'masked' ? maskedValue(part[name], model, name) : kept(part[name], rule, model);
  }
  return result;
}

/** As the daemon judges it, to which an empty object is none. @param {any} part */
const hasError = part => Boolean(part?.error) && (typeof part.error !== 'object' || Object.keys(part.error).length > 0);

/** Arguments that come as an object may hold an id. @param {string} _name @param {any} value @param {any} context */
const keepingDigits = (_name, value, context) =>
  typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER
    ? /** @type {any} */ (JSON).rawJSON(context.source)
    : value;
