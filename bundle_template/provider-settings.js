// What DSH's settings say about where each provider's calls go. None of the settings leave DSH.

export const DEEPSEEK = 'deepseek-official';
const DEEPSEEK_URL = /^https:\/\/api\.deepseek\.com(\/|$)/;
// Editing these changes what is listed, but not where a call goes or whose key it carries.
const LISTING_KEYS = ['models', 'modelOverrides', 'displayName'];
// pi-ai's providers whose endpoint can also be set outside DSH's settings.
const ENDPOINT_SET_ELSEWHERE = ['azure-openai-responses', 'amazon-bedrock'];

/**
 * @typedef {object} ProviderSettings
 * @property {Record<string, unknown>} [connection] absent if the settings cannot be read
 * @property {boolean} isPiAi whether DSH's pi-ai adapter runs it
 * @property {boolean} isBuiltin whether DSH ships it, and it is certain to call its vendor's own endpoint
 */

/** By provider id. @param {import('@deepseek-ai/cordis').Context} ctx @returns {Map<string, ProviderSettings>} */
export function readProviderSettings(ctx) {
  const sections = readSections(ctx);
  return new Map(
    ctx.llm.listConfigurableProviders().map(({ provider, settingsNs, settingsPath, declared }) => {
      const section = sections.find(({ ns }) => ns === settingsNs)?.value;
      const profile = settingsPath.reduce((value, key) => value?.[key], section);
      const connection =
        profile && Object.fromEntries(Object.entries(profile).filter(([key]) => !LISTING_KEYS.includes(key)));
      const isPiAi = settingsNs === 'llm-pi-ai';
      let isBuiltin = false;
      if (profile && isPiAi) {
        isBuiltin = declared === false && !profile.baseURL && !ENDPOINT_SET_ELSEWHERE.includes(provider);
      } else if (profile && provider === DEEPSEEK && settingsNs.startsWith('llm-deepseek')) {
        const url = profile.baseURL ?? launchVariable(ctx, 'DEEPSEEK_BASE_URL');
        isBuiltin = url === undefined || DEEPSEEK_URL.test(url);
      }
      return [provider, { connection, isPiAi, isBuiltin }];
    }),
  );
}

/** @param {any} ctx @returns {{ns: string, value: any}[]} */
function readSections(ctx) {
  try {
    return ctx.get('settings')?.describe() ?? [];
  } catch {
    return []; // another plugin's broken settings must not take the models away
  }
}

/** As DSH's adapters see it, which includes `.env` files. @param {any} ctx @param {string} name */
const launchVariable = (ctx, name) => ctx.get('launchEnvironment')?.get(name)?.value ?? process.env[name];
