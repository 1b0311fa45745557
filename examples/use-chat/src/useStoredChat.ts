// `useChat`, kept in step with the conversation that the server has stored.

import { useChat } from "@ai-sdk/react";
import { useEffect, useRef, useState, useSyncExternalStore } from "react";

import * as api from "./api";
import type { Message, Part } from "./api";

export type StoredChat = {
  messages: Message[];
  isLoaded: boolean;
  isAnswering: boolean;
  problem: string | undefined;
  /** Gives false if the message may not have arrived. Send it again under the same id. */
  send: (id: string, parts: Part[]) => Promise<boolean>;
  edit: (id: string, parts: Part[]) => Promise<boolean>;
  regenerate: () => void;
  decide: (approvalId: string, approved: boolean, reason?: string) => void;
  stop: () => void;
};

export function useStoredChat(id: string): StoredChat {
  const [stored, setStored] = useState<{ answering: boolean }>();
  const [isOffline, setOffline] = useState(false);
  const [problem, setProblem] = useState<string>();
  const [requests, setRequests] = useState(0);
  const following = useRef<AbortController>(undefined);
  const failures = useRef(0);
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);

  const chat = useChat<Message>({
    id,
    transport: api.transport,
    onError: (error) => {
      if (error instanceof api.NotSent) failures.current += 1;
      // After a stream has broken off, the page catches up by itself.
      if (!(error instanceof TypeError)) setProblem(error.message);
    },
  });
  const { messages, setMessages, resumeStream } = chat;

  // Between its own requests, the page follows the store. That loads the chat, rejoins a reply after
  // a reload, and shows what other tabs do. A hidden tab leaves its connection to the others.
  useEffect(() => {
    if (requests > 0 || !isVisible) return;
    const controller = new AbortController();
    following.current = controller;
    follow(controller.signal);
    return () => controller.abort();

    async function follow(signal: AbortSignal): Promise<void> {
      let position: number | undefined;
      while (!signal.aborted) {
        const snapshot = await api.read(id, position, signal).catch(() => undefined);
        if (signal.aborted) return;
        setOffline(!snapshot);
        position = snapshot?.position;
        if (!snapshot) {
          await api.pause(500);
          continue;
        }
        setMessages(snapshot.messages);
        setStored({ answering: snapshot.answering });
        // The message itself now says that it has failed.
        if (snapshot.messages.at(-1)?.metadata?.stop === "failed") setProblem(undefined);
        if (snapshot.answering) await resumeStream();
      }
    }
  }, [id, requests, isVisible, setMessages, resumeStream]);

  async function request(make: () => Promise<void>): Promise<boolean> {
    following.current?.abort();
    setProblem(undefined);
    setRequests((count) => count + 1);
    const failuresBefore = failures.current;
    try {
      await make();
    } finally {
      setRequests((count) => count - 1);
    }
    return failures.current === failuresBefore;
  }

  // This finds a call that waits after a reload too, which `onToolCall` would not.
  const asked = messages.at(-1)?.parts.find((part) => part.type === "tool-time_zone" && !part.providerExecuted);
  const unanswered = asked?.type === "tool-time_zone" && asked.state === "input-available" && asked.toolCallId;
  const canAnswer = requests === 0 && stored?.answering === false && !problem;
  useEffect(() => {
    if (!unanswered || !canAnswer) return;
    request(async () => {
      const output = Intl.DateTimeFormat().resolvedOptions().timeZone;
      await chat.addToolOutput({ tool: "time_zone", toolCallId: unanswered, output });
      await chat.sendMessage();
    });
  }, [unanswered, canAnswer]);

  // The server refuses to drop a message that is not among these, since another tab has sent it.
  const seen = () => ({ body: { seen: messages.map((message) => message.id) } });

  return {
    messages,
    isLoaded: stored !== undefined,
    isAnswering: requests > 0 || stored?.answering === true,
    problem: isOffline ? "Reconnecting…" : problem,
    send: (id, parts) => request(() => chat.sendMessage({ id, parts })),
    edit: (messageId, parts) => request(() => chat.sendMessage({ messageId, parts }, seen())),
    regenerate: () => request(() => chat.regenerate(seen())),
    decide: (id, approved, reason) =>
      request(async () => {
        await chat.addToolApprovalResponse({ id, approved, reason });
        await chat.sendMessage();
      }),
    // The SDK's own `stop` would only close the stream, and leave the run going.
    stop: () => api.stop(id).catch((error: Error) => setProblem(error.message)),
  };
}

function onVisibilityChange(notify: () => void): () => void {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}
