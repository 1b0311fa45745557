// @ts-check
// The customer's chat. It shows what the server has recorded, and over that the reply that streams.

import { element, find, forever, insist, pause, request, sharingConnections, showProblem } from "./common.js";
import { scrollToEnd, showLog } from "./log.js";

/**
 * @typedef {import("./log.js").Message} Message
 * @typedef {{messages: Message[], position: number, answering: boolean}} Snapshot
 * @typedef {{id: string, steps: string[]}} Draft The text of each step that a stream has of a message.
 */

/** @type {Record<string, string>} */
const STATUSES = { waiting: "Waiting", running: "Answering…" };

const id = new URLSearchParams(location.search).get("chat") ?? crypto.randomUUID();
const path = `/chats/${encodeURIComponent(id)}`;
/** @type {HTMLTextAreaElement} */
const field = find("#chat textarea");

/** @type {Snapshot} */
let recorded = { messages: [], position: -1, answering: false };
/** @type {Set<Draft>} One for each stream. A message that steers the reply opens another. */
const drafts = new Set();
/** @type {Message[]} The user's messages that are not among the recorded ones yet. */
let unsent = [];
/** @type {Message | undefined} A message that may not have arrived, whose id a second try must have. */
let failed;
/** @type {Message | undefined} */
let edited;
let streams = 0;
let posts = 0;

/** @type {() => void} */
export function showChat() {
  history.replaceState(null, "", `/?${new URLSearchParams({ chat: id })}`);
  find("#chat").hidden = false;
  find("#menu").hidden = false;
  find("#menu").onclick = () => (find("#menu").ariaExpanded = find("#menu").ariaExpanded !== "true");
  find("#chat form").onsubmit = send;
  find("#stop").onclick = () => insist(`${path}/stop`, {}).catch(showProblem);
  find("#editing button").onclick = () => edit(undefined);
  field.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) send(event);
  };
  field.focus();

  let isInStep = false;
  forever(async () => {
    const mayWait = isInStep;
    isInStep = false;
    await sharingConnections("change", async (mayStayOpen) => {
      // With a position, the server answers as soon as anything happens after it.
      if (mayWait && mayStayOpen) return read(`?after=${recorded.position}`);
      if (mayWait) await pause(1000);
      return read("");
    });
    isInStep = true;
  });
  rejoinReplies();
}

/** @type {(query: string) => Promise<void>} */
async function read(query) {
  /** @type {Snapshot} */
  const snapshot = await (await request(path + query)).json();
  // Responses can overtake each other.
  if (snapshot.position <= recorded.position) return;
  recorded = snapshot;
  unsent = unsent.filter((message) => !recorded.messages.some(({ id }) => id === message.id));
  render();
  await listChats();
}

/** @type {(event: Event) => Promise<void>} */
async function send(event) {
  event.preventDefault();
  const text = field.value;
  if (!text.trim()) return showProblem({ message: "Write a message first." });
  const replaced = edited;
  const sameAgain = failed?.parts[0].text === text ? failed : undefined;
  const id = (replaced ?? sameAgain)?.id ?? crypto.randomUUID();
  const message = { id, role: "user", parts: [{ type: "text", text }] };
  edit(undefined);
  failed = undefined;
  if (!recorded.messages.some((known) => known.id === id)) unsent.push(message);
  const posting = post({ message, messageId: replaced?.id });
  scrollToEnd();
  if (await posting) return;

  failed = message;
  unsent = unsent.filter((other) => other !== message);
  const typed = field.value;
  edit(replaced);
  field.value = typed ? `${text}\n${typed}` : text;
  render();
}

/** @type {(message: Message | undefined) => void} */
function edit(message) {
  edited = message;
  find("#editing").hidden = !message;
  field.value = message?.parts.at(-1)?.text ?? "";
  field.focus();
}

/** @type {() => void} */
function regenerate() {
  const message = recorded.messages.findLast(({ role }) => role === "user");
  post({ message, trigger: "regenerate-message" });
}

/**
 * Gives whether the server has taken the request. It takes a message once, however often it is sent.
 * @type {(body: {message?: Message, messageId?: string, trigger?: string}) => Promise<boolean>}
 */
async function post(body) {
  // The server refuses to drop a message that is not among these, since another tab has sent it.
  const seen = recorded.messages.map((message) => message.id);
  const goesBack = Boolean(body.messageId ?? body.trigger);
  showProblem();
  posts += 1;
  render();
  try {
    const response = await insist("/chats", { id, seen, ...body });
    // Its refusal of an edit is in the stream.
    sharingConnections("reply", async (mayStayOpen) => (mayStayOpen || goesBack ? stream(response) : response.body?.cancel()));
    await read("").catch(() => {});
    return true;
  } catch (error) {
    showProblem(/** @type {Error} */ (error));
    return false;
  } finally {
    posts -= 1;
    render();
  }
}

/**
 * Only the replica that has the run can give its pieces. Without them, the reply comes once it is recorded.
 * @type {() => Promise<never>}
 */
async function rejoinReplies() {
  for (;;) {
    if (recorded.answering && streams + posts === 0) {
      const rejoin = async () => stream(await request(`${path}/stream`));
      await sharingConnections("reply", async (mayStayOpen) => mayStayOpen && rejoin()).catch(() => {});
    }
    await pause(250);
  }
}

/** @type {(response: Response) => Promise<void>} */
async function stream(response) {
  /** @type {Draft | undefined} */
  let own;
  streams += 1;
  try {
    for await (const chunk of chunks(response)) {
      if (chunk.type === "error" && !own) showProblem({ message: chunk.errorText });
      if (chunk.type === "start") {
        own = { id: chunk.messageId, steps: [] };
        drafts.add(own);
      }
      if (!own) continue;
      if (chunk.type === "start-step") own.steps.push("");
      if (chunk.type === "reset-step") own.steps[own.steps.length - 1] = "";
      if (chunk.type === "text-delta") own.steps[own.steps.length - 1] += chunk.delta;
      render();
    }
    // The draft stays until the page has what took its place.
    if (own) await read("");
  } catch {
    // A reply whose stream has broken off still comes once it is recorded.
  }
  streams -= 1;
  if (own) drafts.delete(own);
  render();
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

/** @type {() => void} */
function render() {
  const isAnswering = recorded.answering || posts > 0 || unsent.length > 0;
  const waiting = unsent.map((message) => ({ ...message, isUnsent: true }));
  showLog([...withDraft(recorded.messages), ...waiting], { isAnswering, edit, regenerate });
  find("#stop").hidden = !isAnswering;
  field.placeholder = isAnswering ? "Add something" : "Write a message";
}

/**
 * Adds the steps of the furthest draft that have not been recorded, so no text vanishes for a moment.
 * @type {(messages: Message[]) => Message[]}
 */
function withDraft(messages) {
  /** @type {(draft: Draft) => number} */
  const length = ({ steps }) => steps.join("").length;
  const draft = [...drafts].sort((a, b) => length(b) - length(a)).at(0);
  if (!draft) return messages;
  const { id, steps } = draft;
  const known = messages.find((message) => message.id === id);
  const parts = known?.parts ?? [];
  const recordedSteps = parts.filter((part) => part.type === "step-start").length;
  const texts = steps.slice(recordedSteps).filter((text) => text);
  if (texts.length === 0) return messages;
  const whole = { ...known, id, role: "assistant", parts: [...parts, ...texts.map((text) => ({ type: "text", text }))] };
  return known ? messages.map((message) => (message === known ? whole : message)) : [...messages, whole];
}

let listed = "";

/** @type {() => Promise<void>} */
async function listChats() {
  const json = await (await request("/chats")).text();
  if (json === listed) return;
  listed = json;
  /** @type {{id: string, title: string, status: string}[]} */
  const chats = JSON.parse(json);
  const links = chats.map((chat) => {
    const link = element("", "", "a");
    link.setAttribute("href", `/?${new URLSearchParams({ chat: chat.id })}`);
    if (chat.id === id) link.ariaCurrent = "page";
    link.append(element("title", chat.title), element("status", STATUSES[chat.status]));
    return link;
  });
  find("#chats").replaceChildren(...links);
}
