// Each line of input is a response in pieces, in base64. Each line of output is what the plugin sends for those pieces.

import { createInterface } from 'node:readline';
import { ChatEvents } from '../../bundle_template/chat-events.js';

for await (const line of createInterface({ input: process.stdin })) {
  const events = new ChatEvents('m');
  const sent = JSON.parse(line).map(piece => events.feed(Buffer.from(piece, 'base64')));
  console.log(JSON.stringify([...sent, events.end()]));
}
