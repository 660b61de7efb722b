// A Chat Completions response as it may leave DSH. A model never sees the key, so its output stays as it is. Anything
// else could quote the key, and is masked or left out. What the events mean is for the daemon's decoder. No I/O.

import { StringDecoder } from 'node:string_decoder';
import { MASK, maskedValue, maskKeys, parsed } from './failure.js';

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

/**
 * Beside output, it keeps only the fields in provider_bridge/apis/openai_chat/types.py.
 * @param {any} event @param {string} model @returns {any}
 */
function withoutKeys(event, model) {
  if (Array.isArray(event)) return event.map(inner => withoutKeys(inner, model));
  if (!Array.isArray(event?.choices) || hasError(event) || event.choices.some(hasError)) {
    return maskedValue(event, model);
  }
  return {
    choices: event.choices.map((/** @type {any} */ choice) => ({
      delta: output(choice?.delta, model),
      message: output(choice?.message, model),
      finish_reason: maskedValue(choice?.finish_reason ?? undefined, model, 'reason'),
      native_finish_reason: maskedValue(choice?.native_finish_reason ?? undefined, model, 'reason'),
      usage: maskedValue(choice?.usage, model),
    })),
    usage: maskedValue(event.usage ?? undefined, model),
    x_groq: maskedValue(event.x_groq, model),
  };
}

/** @param {any} delta @param {string} model */
function output(delta, model) {
  if (delta?.constructor !== Object) return maskedValue(delta, model);
  const { content, refusal, tool_calls, function_call } = delta;
  const { reasoning, reasoning_content, reasoning_text, reasoning_details } = delta;
  return {
    content,
    refusal,
    tool_calls,
    function_call,
    reasoning,
    reasoning_content,
    reasoning_text,
    reasoning_details,
  };
}

/** As the daemon judges it, to which an empty object is none. @param {any} part */
const hasError = part => Boolean(part?.error) && (typeof part.error !== 'object' || Object.keys(part.error).length > 0);

/** Arguments that come as an object may hold an id. @param {string} _name @param {any} value @param {any} context */
const keepingDigits = (_name, value, context) =>
  typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER
    ? /** @type {any} */ (JSON).rawJSON(context.source)
    : value;
