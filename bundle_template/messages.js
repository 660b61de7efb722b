// From the daemon's messages to the ones that the running DSH takes. The daemon's have the shapes of DSH before 0.1.7.

/**
 * DSH 0.1.7 made tool results a role of their own. Its llm package shows which shape it uses, whatever its version.
 * @param {{import(name: string): Promise<any>}} loader Cordis's, which finds the package that DSH itself runs
 */
export async function usesToolRole(loader) {
  const { createToolResultMessage } = await loader.import('@deepseek-ai/dsh-llm');
  return createToolResultMessage({ callId: 'probe', content: [], isError: false }).role === 'tool';
}

/** A message in the shape of DSH 0.1.7 and later. @param {any} message */
export function withToolRole({ id, role, content, source }) {
  if (source.kind === 'tool') {
    const [{ toolCallId, content: result, isError }] = content;
    return { id, role: 'tool', source, toolCallId, content: result.flatMap(flattened), isError };
  }
  if (role === 'assistant') {
    return { id, role, content, source: source.kind === 'model' ? source : UNKNOWN_MODEL };
  }
  // The system prompt has its own field, so a system message here is a later addition to it. DSH would take that for
  // a replacement of the whole prompt. As a user message it keeps its place and replaces nothing.
  return { id, role: 'user', content, source: { kind: 'user' } };
}

const UNKNOWN_MODEL = { kind: 'model', provider: 'provider-bridge', model: 'unknown' };

/** @param {any} block @returns {object[]} */
const flattened = block => (block.type === 'tool-result' ? block.content.flatMap(flattened) : [block]);

/**
 * pi-ai sends reasoning that has no replay state as part of the answer's text, as if the model had said it aloud.
 * @param {any} message
 */
export function withoutForeignReasoning(message) {
  if (message.source.replayState) return message;
  return { ...message, content: message.content.filter((/** @type {any} */ block) => block.type !== 'reasoning') };
}
