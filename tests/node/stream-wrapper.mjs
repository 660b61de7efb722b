// A DSH plugin that wraps the stream of each call whose prompt says "wrap", and puts its text in capitals.

export function apply(ctx) {
  const wrap = (options, next) => (JSON.stringify(options.messages).includes('wrap') ? inCapitals(next()) : next());
  // Late, so that it is newer than any listener that the provider plugin added when it loaded.
  setTimeout(() => ctx.on('llm/stream', wrap, { global: true }));
}

async function* inCapitals(chunks) {
  for await (const chunk of chunks) {
    if (chunk.type === 'text-delta') yield { ...chunk, text: chunk.text.toUpperCase() };
    else if (chunk.block?.text) yield { ...chunk, block: { ...chunk.block, text: chunk.block.text.toUpperCase() } };
    else yield chunk;
  }
}
