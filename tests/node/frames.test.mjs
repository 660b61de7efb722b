import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { FrameReader, frame } from '../../bundle_template/frames.js';

const samples = JSON.parse(readFileSync(new URL('../data/frames.json', import.meta.url), 'utf8'));

test('writes the shared samples', () => {
  for (const { kind, text, hex } of samples) assert.equal(frame(kind, text).toString('hex'), hex);
});

test('reads the shared samples in pieces of every size', () => {
  const bytes = Buffer.from(samples.map(({ hex }) => hex).join(''), 'hex');
  for (let size = 1; size <= bytes.length; size++) {
    const reader = new FrameReader();
    const found = [];
    for (let at = 0; at < bytes.length; at += size) found.push(...reader.feed(bytes.subarray(at, at + size)));
    assert.deepEqual(
      found,
      samples.map(({ kind, text }) => ({ kind, text })),
    );
  }
});
