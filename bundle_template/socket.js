// Connects to the daemon, after the same path and permission checks as provider_bridge/private_socket.py.

import { lstatSync, realpathSync } from 'node:fs';
import { createConnection } from 'node:net';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { FrameReader } from './frames.js';

export const RETRY_MS = 500;
const PATH_BYTES = 100;
const READ_BUFFER = Buffer.alloc(256 * 1024);

/** @typedef {{socketPath?: string}} Config */

/** The socket's path or permissions are wrong. Unlike a daemon that is down, this needs the user to act. */
export class UnsafeSocket extends Error {}

/** @param {Config} [config] */
export const socketPathOf = config =>
  config?.socketPath ?? join(process.env.DSH_HOME || join(homedir(), '.dsh'), 'lwui-provider/llm.sock');

/**
 * Throws if the socket is missing or not private.
 * @param {string} socketPath
 * @param {'' | '.up'} suffix
 * @param {(kind: string, text: string) => void} onFrame
 */
export function connect(socketPath, suffix, onFrame) {
  if (resolve(socketPath) !== socketPath || Buffer.byteLength(socketPath) > PATH_BYTES) {
    throw new UnsafeSocket(`socketPath must be absolute, normalised and at most ${PATH_BYTES} bytes: ${socketPath}`);
  }
  const directory = dirname(socketPath);
  if (realpathSync.native(directory) !== directory) throw new UnsafeSocket(`${directory} passes through a symlink`);
  checkPrivate(directory, 'directory', 0o040700);
  checkPrivate(socketPath + suffix, 'socket', 0o140600);

  const reader = new FrameReader();
  /** @param {number} size */
  const callback = size => {
    try {
      for (const { kind, text } of reader.feed(READ_BUFFER.subarray(0, size))) onFrame(kind, text);
    } catch {
      socket.destroy(); // whatever comes down the socket, the host process must not crash
    }
    return true;
  };
  const socket = createConnection({ path: socketPath + suffix, onread: { buffer: READ_BUFFER, callback } });
  return socket.on('error', () => {}); // every error is followed by 'close', which is where it is handled
}

/** @param {string} path @param {string} what @param {number} typeAndMode */
function checkPrivate(path, what, typeAndMode) {
  const { uid, mode } = lstatSync(path);
  if (uid !== process.geteuid?.() || mode !== typeAndMode) {
    throw new UnsafeSocket(`${path} must be a ${what} of your own with mode 0${(typeAndMode & 0o777).toString(8)}`);
  }
}
