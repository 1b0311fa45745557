// @ts-check
// The customer's chat. It shows the AI SDK's UI messages, and needs no build step to do so.

import { element, find, forever, pause, request, showProblem } from "./common.js";

/**
 * @typedef {{type: string, id?: string, text?: string, state?: string, input?: any, parts?: Part[]}} Part
 * @typedef {{id: string, role: string, metadata?: {stop: string}, parts: Part[]}} Message
 */

/** @type {Record<string, string>} */
const STATES = {
  "input-available": "Working…",
  "approval-requested": "Waiting for a manager",
  "approval-responded": "A manager has decided",
  "output-available": "✓ Done",
  "output-error": "Failed",
  "output-denied": "Declined",
};
/** @type {Record<string, string>} */
const STATUSES = { waiting: "Waiting for a manager", running: "Answering…" };

const id = new URLSearchParams(location.search).get("chat") ?? crypto.randomUUID();
const path = `/chats/${encodeURIComponent(id)}`;

/** @type {Message[]} What the server has recorded. */
let messages = [];
/** @type {{text: string, steering: Set<string | undefined>} | undefined} The reply so far, and the steering before it. */
let draft;
let isFollowing = false;

export function showChat() {
  history.replaceState(null, "", `/?${new URLSearchParams({ chat: id })}`);
  find("#chat").hidden = false;
  find("#chat form").onsubmit = send;
  find("#resume").onclick = () => post([]).catch(showProblem);

  let query = "";
  forever(async () => {
    // With a position, the server answers as soon as anything happens after it.
    const next = request(path + query);
    query = "";
    /** @type {{messages: Message[], position: number}} */
    const recorded = await (await next).json();
    messages = recorded.messages;
    render();
    followReply();
    await listChats();
    query = `?after=${recorded.position}`;
  });
}

/** @type {(added: Message[]) => Promise<void>} */
async function post(added) {
  const response = await request("/chats", { id, messages: added });
  // Every tab gets the reply in the same way, whichever of them asked.
  await response.body?.cancel();
  showProblem();
}

/** @param {SubmitEvent} event */
function send(event) {
  event.preventDefault();
  const input = find("#chat input");
  const text = input.value;
  input.value = "";
  post([{ id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text }] }]).catch((error) => {
    input.value ||= text;
    showProblem(error);
  });
}

/** Shows the reply that is being written, for as long as the chat has a run. */
async function followReply() {
  if (isFollowing) return;
  isFollowing = true;
  do {
    // Without the stream, the reply still comes once it is recorded.
    await streamDraft().catch(() => {});
    draft = undefined;
    if (isUnanswered()) await pause(250);
  } while (isUnanswered());
  isFollowing = false;
  render();
}

async function streamDraft() {
  for await (const chunk of chunks(await request(`${path}/stream`))) {
    if (chunk.type === "start") draft = { text: "", steering: new Set() };
    if (!draft) continue;
    if (chunk.type === "start-step" || chunk.type === "reset-step") draft.text = "";
    if (chunk.type === "text-delta") draft.text += chunk.delta;
    if (chunk.type === "steering-message") draft.steering.add(chunk.id);
    render();
  }
}

function isUnanswered() {
  const last = messages.at(-1);
  return last !== undefined && !last.metadata;
}

/** @type {(response: Response) => AsyncGenerator<any>} */
async function* chunks(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; reader && !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

function render() {
  const log = find("#log");
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const shown = messages.map((message) => (message === messages.at(-1) ? withDraft(message) : message));
  log.replaceChildren(...shown.flatMap(({ role, parts }) => parts.flatMap((part) => show(role, part))));
  if (isAtEnd) log.scrollTop = log.scrollHeight;

  const stop = messages.at(-1)?.metadata?.stop ?? "finished";
  find("#resume").hidden = draft !== undefined || ["finished", "waiting"].includes(stop);
  find("#chat input").placeholder = draft ? "Add something while I answer" : "Write a message";
}

/**
 * The draft goes before any steering message that the model has yet to read.
 * @type {(message: Message) => Message}
 */
function withDraft(message) {
  if (!draft) return message;
  const { text, steering } = draft;
  const isRecorded = message.role === "assistant" && message.parts.findLast((part) => part.text)?.text === text;
  const parts = [...message.parts];
  let place = parts.length;
  while (parts[place - 1]?.type === "steering-message" && !steering.has(parts[place - 1].id)) place -= 1;
  parts.splice(place, 0, { type: "draft", text: isRecorded ? "" : text });
  return { ...message, parts };
}

/** @type {(role: string, part: Part) => HTMLElement[]} */
function show(role, { type, text, state = "", input, parts = [] }) {
  if (type === "text") return [element(role, text)];
  if (type === "draft") return [element("assistant draft", text)];
  if (type === "steering-message") return parts.flatMap((part) => show("user", part));
  if (!type.startsWith("tool-")) return [];
  const call = element(`call ${state}`);
  const names = { "tool-refund": `Refund $${input.dollars} on order ${input.order}`, "tool-list_orders": "Look up your orders" };
  const name = names[/** @type {keyof names} */ (type)] ?? type.slice("tool-".length);
  call.append(element("name", name), element("state", STATES[state]));
  return [call];
}

async function listChats() {
  /** @type {{id: string, title: string, status: string}[]} */
  const chats = await (await request("/chats")).json();
  const links = chats.map((listed) => {
    const link = element("", "", "a");
    link.setAttribute("href", `/?${new URLSearchParams({ chat: listed.id })}`);
    if (listed.id === id) link.ariaCurrent = "page";
    link.append(element("title", listed.title), element("status", STATUSES[listed.status]));
    return link;
  });
  find("#chats").replaceChildren(...links);
}
