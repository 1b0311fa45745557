// @ts-check
// Shows a chat's messages, which are the AI SDK's UI messages.

import { arrange, element, find, setText, timeOf } from "./common.js";

/**
 * @typedef {{type: string, text?: string, toolCallId?: string, state?: string, input?: any, parts?: Part[]}} Part
 * @typedef {{stop?: string, deadlines?: Record<string, number>}} Metadata
 * @typedef {{id: string, role: string, metadata?: Metadata, parts: Part[], isUnsent?: boolean}} Message
 * @typedef {{isAnswering: boolean, edit: (message: Message) => void, regenerate: () => void}} Controls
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
/** @type {Record<string, (input: any) => string>} */
const NAMES = {
  "tool-list_orders": () => "Look up your orders",
  "tool-refund": ({ dollars, order }) => `Refund $${dollars} on order ${order}`,
  "tool-remind": ({ about }) => `Remind you to ${about}`,
};
/** @type {Record<string, string>} */
const ENDINGS = {
  finished: "",
  waiting: "",
  stopped: "Stopped.",
  cancelled: "Stopped.",
  failed: "Something went wrong, and the reply could not be finished.",
};
/** The part of a command's own wait. It follows that command's part, which shows its deadline. */
const SLEEP = "tool-ctx.sleep";

/** @type {Map<string, HTMLElement>} Each row keeps its element, and so the reader's selection. */
let rows = new Map();

/** @type {(messages: Message[], controls: Controls) => void} */
export function showLog(messages, controls) {
  const earlier = rows;
  rows = new Map();
  /** @type {(key: string, className: string, make?: () => HTMLElement) => HTMLElement} */
  const row = (key, className, make = () => element("")) => {
    const found = earlier.get(key) ?? make();
    rows.set(key, found);
    return Object.assign(found, { className });
  };

  for (const message of messages) {
    const isLast = message === messages.at(-1);
    /** @type {Record<string, number>} A draft lacks the parts between its texts, so each type counts alone. */
    const counts = {};
    message.parts.forEach((part, index) => {
      counts[part.type] = (counts[part.type] ?? 0) + 1;
      const key = `${message.role} ${message.id} ${part.type} ${counts[part.type]}`;
      if (part.type === "text" && message.role === "assistant") {
        setText(row(key, "assistant text"), part.text ?? "");
      } else if (part.type === "text" || part.type === "steering-message") {
        const said = row(key, message.isUnsent ? "user unsent" : "user", makePrompt);
        setText(find(".text", said), part.text ?? part.parts?.at(-1)?.text ?? "");
        find("button", said).hidden = message.role !== "user";
        find("button", said).disabled = controls.isAnswering;
        find("button", said).onclick = () => controls.edit(message);
      } else if (part.toolCallId && part.type !== SLEEP) {
        showCall(row(key, `call ${part.state}`, makeCall), message, index);
      }
    });
    const stop = isLast && controls.isAnswering ? undefined : message.metadata?.stop;
    const ending = stop && (ENDINGS[stop] ?? "The reply ended early.");
    if (ending) setText(row(`ending ${message.id}`, `ending ${stop}`), ending);
    if (isLast && !controls.isAnswering) {
      const again = row("again", "quiet again", () => element("", "", "button"));
      setText(again, stop === "failed" ? "Try again" : "Regenerate");
      again.onclick = controls.regenerate;
    }
  }
  if (controls.isAnswering) row("typing", "typing");

  const log = find("#log");
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  arrange(log, [...rows.values()]);
  log.ariaBusy = controls.isAnswering;
  if (isAtEnd) scrollToEnd();
}

/** @type {() => void} */
export const scrollToEnd = () => find("#log").scrollTo(0, find("#log").scrollHeight);

/** @type {() => HTMLElement} */
function makePrompt() {
  const prompt = element("");
  prompt.append(element("text"), element("quiet", "Edit", "button"));
  return prompt;
}

/** @type {() => HTMLElement} */
function makeCall() {
  const call = element("");
  call.append(element("name"), element("state"));
  return call;
}

/** @type {(call: HTMLElement, message: Message, index: number) => void} */
function showCall(call, { parts, metadata }, index) {
  const { type, state = "", input, toolCallId } = parts[index];
  const next = parts[index + 1];
  let label = STATES[state];
  let waiting = state === "approval-requested" ? toolCallId : undefined;
  if (next?.type === SLEEP && next.state === "input-available") {
    label = "Waiting";
    waiting = next.toolCallId;
  }
  const until = waiting && metadata?.deadlines?.[waiting];
  call.classList.toggle("waits", waiting !== undefined);
  setText(find(".name", call), NAMES[type]?.(input) ?? type.slice("tool-".length));
  setText(find(".state", call), until ? `${label} until ${timeOf(until)}` : label);
}
