// @ts-check
// Makes a script's globals, and gives the fns through which interpreter.rs drives it.

/**
 * @typedef {object} Host
 * @property {(name: string, json: string) => void} call
 * @property {(line: string) => void} log
 * @property {() => void} end
 * @property {() => number} now
 * @property {() => number} random
 * @property {(decimal: string) => boolean} isRounded
 * @property {() => (native: DateConstructor, now: () => number) => DateConstructor} dates
 *
 * @typedef {object} Call
 * @property {string} name
 * @property {Error} error Made with the call, so that it has the call's line.
 * @property {(value: unknown) => void} resolve
 * @property {(reason: unknown) => void} reject
 *
 * @typedef {{kind: "returned" | "threw" | "aborted", text: string, stack?: string}} Ending
 */

(function (/** @type {Host} */ host, /** @type {string} */ code) {
  const { parse, stringify, rawJSON } = /** @type {any} */ (JSON);

  // Numbers

  /** A decimal with more digits than a number holds. It can be passed on and shown. */
  class LongDecimal {
    constructor(/** @type {string} */ digits) {
      this.digits = digits;
    }
    toString() {
      return this.digits;
    }
    toJSON() {
      return rawJSON(this.digits);
    }
    valueOf() {
      throw new TypeError(`${this} has too many digits to compute with. To round it, use parseFloat`);
    }
  }

  /** @type {Set<number>} The huge numbers that results had as floats, which lose nothing. */
  const hugeFloats = new Set();
  /** @type {Set<number>} What became of the decimals in the code that have too many digits. */
  const roundedLiterals = new Set();
  for (const literal of code.match(/\d[\d.]{16,}/g) ?? []) {
    if (literal.includes(".") && host.isRounded(literal)) roundedLiterals.add(Number(literal));
  }
  roundedLiterals.delete(NaN);

  const isHuge = (/** @type {number} */ number) => Math.abs(number) > Number.MAX_SAFE_INTEGER;

  /** @type {(key: string, value: unknown, context: {source: string}) => unknown} */
  function keepDigits(key, value, { source }) {
    if (typeof value !== "number") return value;
    if (/^-?\d+$/.test(source)) return isHuge(value) ? BigInt(source) : value;
    if (host.isRounded(source)) return new LongDecimal(source);
    if (isHuge(value)) hugeFloats.add(value);
    return value;
  }

  function parseExactly(/** @type {string} */ text) {
    return /\d[\d.]{15}|\d[eE][-+]?\d/.test(text) ? parse(text, keepDigits) : parse(text);
  }

  function mayBeRounded(/** @type {number} */ number) {
    return (isHuge(number) && !hugeFloats.has(number)) || roundedLiterals.has(Math.abs(number));
  }

  // What JSON would lose or change in silence

  /** @type {(key: string, value: any) => unknown} */
  function asArgument(key, value) {
    if (typeof value === "number") {
      if (!Number.isFinite(value)) throw new TypeError(`the argument \`${key}\` is ${value}`);
      if (mayBeRounded(value)) {
        throw new TypeError(
          `the argument \`${key}\` has too many digits for a number, so ${value} may be rounded. ` +
            `Write a BigInt such as 123n, or JSON.rawJSON("1.23")`,
        );
      }
    } else if (value instanceof Promise || typeof value === "function") {
      throw new TypeError(`the argument \`${key}\` is a promise or a function. Await or call it first`);
    }
    return withoutCollections(value);
  }

  /** @type {(key: string, value: any) => unknown} */
  function asShown(key, value) {
    if (typeof value === "number" && !Number.isFinite(value)) return String(value);
    if (typeof value === "number" && mayBeRounded(value)) return `${value} (may be rounded)`;
    if (value instanceof Promise) return "(a promise that was not awaited)";
    return withoutCollections(value);
  }

  function withoutCollections(/** @type {unknown} */ value) {
    if (value instanceof Map) return Object.fromEntries(value);
    return value instanceof Set ? [...value] : value;
  }

  /** @type {(value: unknown) => string} */
  function show(value) {
    const isText = typeof value === "string" || value instanceof Error;
    return ((isText ? null : stringify(value, asShown)) ?? String(value)).toWellFormed();
  }

  // Calls

  /** @type {Map<number, Call>} The calls without a result, by their number. */
  const open = new Map();
  /** @type {Map<Promise<unknown>, Call>} */
  const unawaited = new Map();
  /** @type {Map<Promise<unknown>, unknown>} The rejections that nothing has handled. */
  const unhandled = new Map();
  let callsMade = 0;
  /** The calls before this number may have lost a race, and need no result. */
  let raced = 0;

  // `await`, `then` and `Promise.all` all begin by reading a promise's `constructor`.
  const watchedPromise = Object.create(Promise.prototype, {
    constructor: {
      get() {
        unawaited.delete(this);
        return Promise;
      },
    },
  });

  /** @type {(name: string, args: unknown[]) => Promise<unknown>} */
  function makeCall(name, args) {
    if (args.length > 1) throw new TypeError(`commands.${name} takes one object with all its arguments`);
    host.call(name, stringify(args[0] ?? {}, asArgument));
    const { promise, resolve, reject } = Promise.withResolvers();
    const call = { name, error: new Error(), resolve, reject };
    open.set(callsMade++, call);
    unawaited.set(promise, call);
    return Object.setPrototypeOf(promise, watchedPromise);
  }

  function takeCall(/** @type {number} */ number) {
    const call = open.get(number);
    if (!call) throw new Error("it was run again after a pause, and has not made the same calls");
    open.delete(number);
    return call;
  }

  // Globals

  const global = /** @type {any} */ (globalThis);
  const log = (/** @type {unknown[]} */ ...values) => host.log(values.map(show).join(" "));
  global.console = { log, info: log, warn: log, error: log, debug: log };
  global.commands = new Proxy(
    {},
    {
      get(_, name) {
        if (typeof name !== "string" || name === "then" || name === "toJSON") return undefined;
        return (/** @type {unknown[]} */ ...args) => makeCall(name, args);
      },
    },
  );
  delete global.Atomics;
  delete global.SharedArrayBuffer;
  Math.random = host.random;
  // A model often parses a result that has arrived as a value.
  JSON.parse = (text, reviver) => {
    if (typeof text === "object") return text;
    return reviver ? parse(text, reviver) : parseExactly(text);
  };
  global.BigInt.prototype.toJSON = function () {
    return rawJSON(String(this));
  };
  global.Error.prototype.toJSON = Error.prototype.toString;
  for (const name of ["race", "any"]) {
    const native = global.Promise[name];
    global.Promise[name] = (/** @type {Iterable<unknown>} */ racers) => {
      raced = callsMade;
      return native.call(Promise, racers);
    };
  }
  const NativeDate = Date;
  /** @type {DateConstructor | undefined} */
  let RecordedDate;
  Object.defineProperty(global, "Date", { get: () => (RecordedDate ??= host.dates()(NativeDate, host.now)) });
  Object.defineProperty(global, "__onRejection", {
    /** @type {(promise: Promise<unknown>, reason: unknown, isHandled: boolean) => unknown} */
    value: (promise, reason, isHandled) => (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
  });

  // The end

  /** @type {(kind: Ending["kind"], error: any, before?: string) => Ending} */
  function failure(kind, error, before = "") {
    return { kind, text: before + show(error), stack: String(error?.stack) };
  }

  /** @type {(value: unknown) => Ending} */
  function returned(value) {
    const unfinished = [...open].filter(([number]) => number >= raced).map(([, call]) => call);
    const forgotten = new Set([...unawaited.values(), ...unfinished]);
    const [first] = forgotten;
    if (first) {
      const others = forgotten.size > 1 ? `, nor were ${forgotten.size - 1} more` : "";
      const text =
        `it has ended, but this call of \`${first.name}\` was never awaited${others}. Put \`await\` before ` +
        "each call and each async function that you call. For a list, write `await Promise.all(list.map(item => commands." +
        `${first.name}(..)))\`, and never \`forEach\``;
      return { kind: "aborted", text, stack: first.error.stack };
    }
    for (const reason of unhandled.values()) return failure("threw", reason, "a promise that was never awaited has failed: ");
    return { kind: "returned", text: value === undefined ? "" : show(value) };
  }

  /** @type {() => Ending} */
  let conclusion;

  return {
    async start(/** @type {() => Promise<unknown>} */ body) {
      try {
        const value = await body();
        conclusion = () => returned(value);
      } catch (error) {
        conclusion = () => failure("threw", error);
      }
      host.end();
    },

    /** @type {(number: number, text: string, isJson: boolean) => void} */
    resolve(number, text, isJson) {
      let value = text;
      try {
        if (isJson) value = parseExactly(text);
      } catch (error) {
        // It only looked like JSON, or the host's filter has changed it.
        if (!(error instanceof SyntaxError)) throw error;
      }
      takeCall(number).resolve(value);
    },

    /** @type {(number: number, message: string, denied: boolean, outcomeUnknown: boolean) => void} */
    reject(number, message, denied, outcomeUnknown) {
      const { name, error, reject } = takeCall(number);
      reject(Object.assign(error, { name: `commands.${name}`, message, denied, outcomeUnknown }));
    },

    conclude: () => conclusion(),
  };
});
