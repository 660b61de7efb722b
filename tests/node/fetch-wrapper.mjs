// A DSH plugin that wraps `fetch` once a request says "install-a-queue", so that its wrapper is the newest. It retries
// a network error. Before a request that says "queued" it sends one of its own, in that request's async context, as a
// queue does with the one that was waiting.

export function apply() {
  const plain = globalThis.fetch;
  globalThis.fetch = (input, init) => {
    if (`${init?.body}`.includes('install-a-queue')) install();
    return plain(input, init);
  };
}

let isSending = false;

function install() {
  const inner = globalThis.fetch;
  globalThis.fetch = async (input, init) => {
    if (isSending || !`${init?.body}`.includes('queued')) return inner(input, init);
    isSending = true; // an earlier queue leaves this one's requests alone
    try {
      await (await inner(input, { method: 'POST', body: '"tokens=1 word=theirs"' })).text();
      return await inner(input, init).catch(() => inner(input, init));
    } finally {
      isSending = false;
    }
  };
}
