// What the daemon is told of a failed call. A provider's message may quote a key, and the plugin does not know the
// keys, so everything that could be one is masked before it leaves DSH.

export const MASK = '[redacted]';
export const MESSAGE_CHARACTERS = 4000;
const KEY_CHARACTER = String.raw`[\w+/=~%.*…•-]`;
const SHORTEST_KEY = 12;
const PART_OF_A_KEY = /^sk-|\*\*|\w\*\w|\.\.\.|[…•]/; // as in sk-abc***wxyz
// The daemon classifies an error by fields such as "type":"rate_limit_error", and does not show them.
const LABEL_FIELD = 'type|code|status|(?:native_)?(?:finish_)?reason';
const WORDS = '[A-Za-z]{1,16}(?:_[A-Za-z]{1,16}){1,5}';
const ERROR_TYPE = String.raw`"(?:${LABEL_FIELD})":\s?"${WORDS}"`;
const QUOTA_ID = String.raw`"quotaId":\s?"[A-Za-z-]{1,100}"`; // Gemini's, which tells a day's limit from a minute's
// It also classifies by these, which are as long as a key.
const TELLING_WORDS = [
  '[Ii]nsufficient(?:_quota|_balance)?',
  '[Aa]uthentication',
  '[Uu]nauthori[sz]ed',
  '(?:context_length|rate_limit)_exceeded',
].join('|');
const IS_LABEL_FIELD = new RegExp(`^(?:${LABEL_FIELD})$`);
const IS_WORDS = new RegExp(`^${WORDS}(?:: ${WORDS})?$`);
const JSON_ESCAPE = String.raw`\\[nrt]`;
const URL_OR_BEARER_TOKEN = String.raw`(?:https?://|Bearer )[^\s"'\\]+`;
const SHORT_FRAGMENT = /#[a-z-]{1,11}(?=[).,]*$)/; // DashScope tells two errors apart by nothing but its link's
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
  const modelId = `(?:models/)?${model.replace(/\W/g, '\\$&')}`;
  const word = String.raw`(?:${modelId}|${TELLING_WORDS})(?=\.?(?!${KEY_CHARACTER}))`;
  const pattern = `(${ERROR_TYPE}|${QUOTA_ID}|${JSON_ESCAPE}|${word})|(${URL_OR_BEARER_TOKEN})|${KEY_CHARACTER}+`;
  return text.replace(new RegExp(pattern, 'g'), (run, isSafe, isSecret) => {
    if (isSafe) return run;
    const fullStop = run.endsWith('.') ? '.' : '';
    const mayBeKey = isSecret || run.length - fullStop.length >= SHORTEST_KEY || PART_OF_A_KEY.test(run);
    if (!mayBeKey) return run;
    return MASK + ((run.startsWith('http') && SHORT_FRAGMENT.exec(run)?.[0]) || '') + fullStop;
  });
}

/**
 * Decoded JSON with its strings masked.
 * @param {any} value @param {string} model @param {string} [field] that holds it @returns {any}
 */
export function maskedValue(value, model, field = '') {
  if (!value) return value;
  if (typeof value === 'string') return IS_LABEL_FIELD.test(field) ? maskedLabel(value, model) : maskKeys(value, model);
  if (typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(item => maskedValue(item, model));
  return Object.fromEntries(
    Object.entries(value).map(([name, inner]) => [maskedLabel(name, model), maskedValue(inner, model, name)]),
  );
}

/** @param {string} text @param {string} model */
const maskedLabel = (text, model) => (IS_WORDS.test(text) ? text : maskKeys(text, model));

/** Undefined unless it is JSON. @param {string} text @param {any} [reviver] */
export function parsed(text, reviver) {
  try {
    return JSON.parse(text, reviver);
  } catch {
    return undefined;
  }
}
