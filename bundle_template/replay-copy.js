// What pi-ai gets of a body that the daemon decodes. Only its replay state is used, which has an entry for each block
// and none of the text. So an event that merely continues the one before is left out: pi-ai would parse a tool call's
// arguments all over again for each.

const TEXT = /"(content|reasoning|reasoning_content|reasoning_text|arguments)":"(?!")[^"\\]*(?:\\.[^"\\]*)*"/gs;
const LONGEST_FRAGMENT = 4096;
const KEEP_ALIVE_MS = 1000; // or the adapter's idle timeout would run out

export class ReplayCopy {
  /** @type {ReadableStreamDefaultController | undefined} */
  #stream;
  #lastShape = '';
  #addedAt = 0;
  body = new ReadableStream({
    start: stream => {
      this.#stream = stream;
    },
    cancel: () => {
      this.#stream = undefined;
    },
  });

  /** @param {string} events as `ChatEvents` writes them, with each one's data on one line */
  add(events) {
    if (performance.now() - this.#addedAt > KEEP_ALIVE_MS) this.#lastShape = '';
    for (const line of events.split('\n')) {
      if (!line.startsWith('data:')) continue;
      const isWanted = line.length > LONGEST_FRAGMENT || line.includes('"reasoning_details":[{');
      const shape = isWanted ? '' : line.replace(TEXT, '$1');
      if (shape && shape === this.#lastShape) continue;
      this.#stream?.enqueue(Buffer.from(`${line}\n\n`));
      this.#lastShape = shape;
      this.#addedAt = performance.now();
    }
  }

  close() {
    this.#stream?.close();
  }
}
