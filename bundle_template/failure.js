// What the daemon is told of a failed call. A provider's message may quote a key, and the plugin does not know the
// keys, so everything that could be one is masked before it leaves DSH.

const MASK = '[redacted]';
export const MESSAGE_CHARACTERS = 4000;
const KEY_CHARACTER = String.raw`[\w+/=~%.*…•-]`;
const SHORTEST_KEY = 12;
const PART_OF_A_KEY = /^sk-|\*\*|\w\*\w|\.\.\.|[…•]/; // as in sk-abc***wxyz
// The daemon classifies an error by fields such as "type":"rate_limit_error", and does not show them.
const ERROR_TYPE = String.raw`"(?:type|code|status|reason)":\s?"[A-Za-z]{1,16}(?:_[A-Za-z]{1,16}){1,5}"`;
const JSON_ESCAPE = String.raw`\\[nrt]`;
const URL_OR_BEARER_TOKEN = String.raw`(?:https?://|Bearer )[^\s"'\\]+`;
// How DSH's two adapters report a finish reason that they do not know.
const FINISH_REASON = /^(?:Provider finish_reason|model stopped): (\w+)$/;

/** The code of an error that the daemon has to classify by its message. */
export const UNCLASSIFIED = 'PROVIDER_ERROR';

/** @param {any} failure as DSH reports it @param {string} model */
export function maskedFailure(failure, model) {
  let { code, message = '' } = failure;
  const [, finishReason] = FINISH_REASON.exec(message) ?? [];
  if (finishReason) [code, message] = [UNCLASSIFIED, JSON.stringify({ reason: finishReason })];
  // Shortened last, because a key that was cut first could be too short to recognise.
  message = maskKeys(message, model).slice(0, MESSAGE_CHARACTERS);
  const { status, providerRetryAfterMs, retryHeaders, requestId, offloadImages } = failure;
  return { code, message, status, providerRetryAfterMs, retryHeaders, requestId, offloadImages };
}

/** @param {string} text @param {string} model */
export function maskKeys(text, model) {
  const modelId = String.raw`(?:models/)?${model.replace(/\W/g, '\\$&')}(?=\.?(?!${KEY_CHARACTER}))`;
  const pattern = `(${ERROR_TYPE}|${JSON_ESCAPE}|${modelId})|(${URL_OR_BEARER_TOKEN})|${KEY_CHARACTER}+`;
  return text.replace(new RegExp(pattern, 'g'), (run, isSafe, isSecret) => {
    if (isSafe) return run;
    const fullStop = run.endsWith('.') ? '.' : '';
    const mayBeKey = isSecret || run.length - fullStop.length >= SHORTEST_KEY || PART_OF_A_KEY.test(run);
    return mayBeKey ? MASK + fullStop : run;
  });
}
