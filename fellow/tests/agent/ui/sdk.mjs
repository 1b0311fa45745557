// Uses the class behind `useChat`. After each exchange its messages must equal the server's.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { AbstractChat, DefaultChatTransport, validateUIMessages } from "ai";

const api = process.env.API;
const check = (name, body) => test(name, { timeout: 120_000 }, body);

class Chat extends AbstractChat {
  data = [];

  constructor({ id = crypto.randomUUID(), messages = [] } = {}) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, message)),
      snapshot: (thing) => structuredClone(thing),
    };
    super({ id, state, transport: new DefaultChatTransport({ api }), onData: (part) => this.data.push(part) });
  }

  get calls() {
    return this.messages.flatMap((message) => message.parts).filter((part) => part.toolCallId);
  }

  get texts() {
    return this.lastMessage.parts.filter((part) => part.type === "text").map((part) => part.text);
  }

  async recorded() {
    return validateUIMessages({ messages: await (await fetch(`${api}/${this.id}`)).json() });
  }

  async agrees() {
    assert.equal(this.error, undefined);
    await validateUIMessages({ messages: this.messages });
    assert.deepEqual(comparable(this.messages), comparable(await this.recorded()));
  }

  async answer(approved) {
    await this.addToolApprovalResponse({ id: this.calls.at(-1).approval.id, approved });
    await this.sendMessage();
  }

  async until(holds) {
    while (!holds()) await pause(10);
  }
}

// The browser names its user's messages itself, reasoning is only streamed, and only a streamed text has a state.
function comparable(messages) {
  return JSON.parse(JSON.stringify(messages)).map(({ id, role, metadata, parts }) => ({
    id: role === "assistant" ? id : "",
    role,
    metadata,
    parts: parts
      .filter((part) => part.type !== "reasoning")
      .map((part) => (part.type === "text" ? { text: part.text, isOpen: part.state === "streaming" } : part)),
  }));
}

async function chatAfter(...prompts) {
  const chat = new Chat();
  for (const text of prompts) await chat.sendMessage({ text });
  return chat;
}

check("text, reasoning, and calls that succeed, fail or are refused", async () => {
  const chat = await chatAfter("hello\n\ndata: [DONE]\u2028", "look", "fail", "never");
  await chat.agrees();
  assert.deepEqual(chat.calls.map((call) => call.state), ["output-available", "output-error", "output-denied"]);
  assert.equal(chat.calls[0].output.found, "secret result");
  assert.equal(chat.lastMessage.parts[1].text, "secret thought");
  assert.deepEqual(chat.data.map((part) => [part.type, part.data.text]), [["data-log", "secret log"]]);
});

for (const prompt of ["pay", "settle"]) {
  for (const approved of [true, false]) {
    check(`${prompt} waits, and is ${approved ? "approved" : "denied"} in the page`, async () => {
      const first = await chatAfter(prompt);
      await first.agrees();
      assert.equal(first.calls.at(-1).approval.requestReason, "secret question");

      const reloaded = new Chat({ id: first.id, messages: await first.recorded() });
      await reloaded.answer(approved);
      await reloaded.agrees();
      assert.equal(reloaded.calls.at(-1).state, approved ? "output-available" : "output-denied");
      assert.deepEqual(reloaded.texts, ["One moment.", "Done."]);
    });
  }
}

check("the page gives a call's result", async () => {
  const chat = await chatAfter("pick");
  await chat.addToolOutput({ tool: "pick", toolCallId: chat.calls[0].toolCallId, output: { color: "teal" } });
  await chat.sendMessage();
  await chat.agrees();
  assert.deepEqual(chat.texts, ["One moment.", "Done."]);
});

check("a call waits in the background, and is approved elsewhere", async () => {
  const chat = await chatAfter("later", "hello");
  await chat.agrees();
  assert.equal(chat.calls[0].state, "approval-requested");
  await fetch(`${api}/${chat.id}/approve`, { method: "POST" });
  await chat.sendMessage();
  assert.equal(chat.error, undefined);
  assert.deepEqual(chat.texts, ["You said hello", "Done."]);
  const [, { parts }] = await chat.recorded();
  assert.equal(chat.data.at(-1).data.state, "output-available");
  assert.deepEqual(chat.data.at(-1).data, parts.find((part) => part.toolCallId));
});

check("a call of an earlier message is approved in the page", async () => {
  const chat = await chatAfter("later", "hello");
  await chat.answer(true);
  assert.equal(chat.error, undefined);
  assert.equal(chat.calls[0].state, "output-available");
  assert.equal(chat.messages.length, 4);
});

check("a reload in the middle of a reply, and a steering message", async () => {
  const first = new Chat();
  const sending = first.sendMessage({ text: "slow" });
  await first.until(() => first.lastMessage?.role === "assistant" && first.texts[0] === "First half,");
  const reloaded = new Chat({ id: first.id, messages: await first.recorded() });
  const resuming = reloaded.resumeStream();
  await reloaded.until(() => reloaded.texts[0] === "First half,");

  await fetch(`${api}/${first.id}/steer`, { method: "POST", body: "faster" });
  await Promise.all([sending, resuming]);
  for (const chat of [first, reloaded]) {
    await chat.agrees();
    assert.deepEqual(chat.texts, ["First half, second half.", "You said faster"]);
  }
});

check("a reader who has missed pieces gets the whole reply", async () => {
  const chat = await chatAfter("long");
  const late = new Chat({ id: chat.id, messages: chat.messages.slice(0, 1) });
  await late.resumeStream();
  await chat.agrees();
  await late.agrees();
});

check("the text of a failed attempt is taken back", async () => {
  const chat = await chatAfter("flaky");
  await chat.agrees();
  assert.deepEqual(chat.texts, ["You said flaky"]);

  await chat.sendMessage({ text: "broken" });
  assert.equal(chat.error.message, "Something went wrong.");
  assert.deepEqual(chat.texts, []);
  assert.equal((await chat.recorded()).at(-1).metadata.stop, "failed");
});

check("regenerate and edit", async () => {
  const chat = await chatAfter("one", "two", "three");
  await chat.regenerate();
  await chat.agrees();
  await chat.sendMessage({ text: "second", messageId: chat.messages[2].id });
  await chat.agrees();
  assert.deepEqual([chat.messages.length, chat.texts], [4, ["You said second"]]);
});

check("files come back as they were sent", async () => {
  const files = [
    { type: "file", mediaType: "image/png", url: "data:image/png;base64,iVBORw0KGgo=" },
    { type: "file", mediaType: "application/pdf", filename: "a.pdf", url: "data:application/pdf;base64,JVBERi0=" },
  ];
  const chat = new Chat();
  await chat.sendMessage({ text: "these", files });
  await chat.agrees();
});
