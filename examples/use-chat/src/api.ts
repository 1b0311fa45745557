// The requests to the back end in `examples/src/bin/use_chat/routes.rs`.

import { DefaultChatTransport, type UIMessage } from "ai";

export type Booking = { when: string; guests: number; note?: string };
type Commands = {
  book_table: { input: Booking; output: null };
  time_zone: { input: object; output: string | null };
};
export type Message = UIMessage<{ stop?: string }, { call: unknown }, Commands>;
export type Part = Message["parts"][number];
export type Snapshot = { messages: Message[]; position: number; answering: boolean };

const API = "/api/chat";
const ATTEMPTS = 3;

/** The server has not taken a request, or the page cannot tell that it has. */
export class NotSent extends Error {}

export const pause = (milliseconds: number): Promise<void> => new Promise((done) => setTimeout(done, milliseconds));

/** The server takes each message once, by its id, so a request whose response was lost is safe to repeat. */
async function fetchWithRetries(url: RequestInfo | URL, init?: RequestInit): Promise<Response> {
  if (init?.method !== "POST") return fetch(url, init);
  for (let attempt = 1; attempt <= ATTEMPTS; attempt += 1) {
    const response = await fetch(url, init).catch(() => init.signal?.throwIfAborted());
    if (response?.ok) return response;
    if (response?.status === 413) throw new NotSent("That message is too large.");
    if (response && response.status < 500) break;
    await pause(300 * attempt);
  }
  throw new NotSent("That did not go through. Try again.");
}

export const transport = new DefaultChatTransport<Message>({
  api: API,
  fetch: fetchWithRetries,
  // The server has the history, so one message is enough, and no photo is sent twice.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId, body }) => {
    const message = messages.find((message) => message.id === messageId) ?? messages.at(-1);
    return { body: { ...body, id, message, trigger, messageId } };
  },
});

/** With the position of an earlier snapshot, the server answers as soon as anything happens after it. */
export async function read(id: string, after: number | undefined, signal: AbortSignal): Promise<Snapshot> {
  const query = after === undefined ? "" : `?after=${after}`;
  const response = await fetch(`${API}/${encodeURIComponent(id)}${query}`, { signal, cache: "no-store" });
  if (!response.ok) throw new Error(`The chat could not be read: ${response.status}`);
  return response.json();
}

export async function stop(id: string): Promise<void> {
  await fetchWithRetries(`${API}/${encodeURIComponent(id)}/stop`, { method: "POST" });
}
