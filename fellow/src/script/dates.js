// @ts-check
// A `Date` that is the same in every pass of a script, on any machine: its clock is the journal's, and
// its time zone is UTC.

(function (/** @type {DateConstructor} */ NativeDate, /** @type {() => number} */ now) {
  const prototype = /** @type {any} */ (NativeDate.prototype);
  for (const part of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    prototype[`get${part}`] = prototype[`getUTC${part}`];
    prototype[`set${part}`] = prototype[`setUTC${part}`];
  }
  prototype.getDay = prototype.getUTCDay;
  prototype.getTimezoneOffset = () => 0;
  delete prototype.getYear;
  delete prototype.setYear;
  prototype.toString = prototype.toLocaleString = prototype.toUTCString;
  prototype.toDateString = prototype.toLocaleDateString = function () {
    return this.toISOString().slice(0, -14);
  };
  prototype.toTimeString = prototype.toLocaleTimeString = function () {
    return this.toISOString().slice(-13, -5);
  };

  const parseLocally = NativeDate.parse;

  function parse(/** @type {unknown} */ written) {
    const text = String(written).trim();
    const hasZone = /:\d\d(\.\d+)? ?([AP]M ?)?(Z|[-+]\d\d)|\b(Z|UTC?|GMT|[ECMP][SD]T|[CEW]ES?T)\b/i.test(text);
    if (hasZone || /^\d{4}(-\d\d){0,2}$/.test(text)) return parseLocally(text);
    return parseLocally(/\dT\d/.test(text) ? `${text}Z` : `${text} UTC`);
  }

  function timeOf(/** @type {any[]} */ parts) {
    if (parts.length === 0) return now();
    if (parts.length > 1) return NativeDate.UTC(parts[0], ...parts.slice(1));
    return typeof parts[0] === "string" ? parse(parts[0]) : parts[0];
  }

  /** @type {DateConstructor} */
  const RecordedDate = new Proxy(NativeDate, {
    apply: () => new NativeDate(now()).toString(),
    construct: (_, parts, subclass) => Reflect.construct(NativeDate, [timeOf(parts)], subclass),
  });
  NativeDate.now = now;
  NativeDate.parse = parse;
  prototype.constructor = RecordedDate;
  return RecordedDate;
});
