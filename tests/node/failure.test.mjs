import assert from 'node:assert/strict';
import { test } from 'node:test';
import { maskedFailure, maskKeys } from '../../bundle_template/failure.js';

const MODEL = 'org/long-model-3.2:latest';

test('keeps facts and the model id', () => {
  for (const text of [
    `model '${MODEL}' not found`,
    `There is no ${MODEL}.`,
    `models/${MODEL} is gone`,
    '2840 tokens, limit 1024. Try again in 1m2.5s, temporarily.',
    'Insufficient Balance: authentication is unauthorized (rate_limit_exceeded).',
    '{"quotaId":"GenerateRequestsPerDayPerProjectPerModel-FreeTier"}',
    '{"type":"rate_limit_error","message":"Slow\\ndown"}',
  ]) {
    assert.equal(maskKeys(text, MODEL), text);
  }
});

test('masks keys, whole or in part', () => {
  for (const key of [
    'abcdefghijkl',
    'ab.cd/ef+gh_ij=',
    'sk-abc***wxyz',
    '****wxyz',
    'ab...yz',
    'ab…yz',
    'sk-1234',
    'Bearer short',
    'https://me:pw@host/v1?k=1',
    'https://me:p#w@host/v1#token=abc',
    'insufficient-0123',
  ]) {
    assert.equal(maskKeys(`Bad key: ${key} (sorry)`, MODEL), 'Bad key: [redacted] (sorry)');
  }
});

test('a model id or an error type shelters no key', () => {
  assert.equal(maskKeys('m-0123456789-m m.0123456789ab', 'm'), '[redacted] [redacted]');
  assert.equal(maskKeys('{"code":"gsk_0123456789ab"}', 'm'), '{"code":"[redacted]"}');
});

test('shortening leaves no piece of a key', () => {
  for (let length = 3980; length < 4000; length++) {
    const { message } = maskedFailure({ message: `${' '.repeat(length)}ZZZZZZZZZZZZZZZZ` }, 'm');
    assert.ok(message.length <= 4000 && !message.includes('Z'));
  }
});
