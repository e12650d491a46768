// ISO 8601 dates. Other spellings, such as 01/02/2024, mean different days in different countries.

const DAY = /(\d{4})(?:([-/.]?)(\d\d)\2(\d\d)|-(\d\d))/;
const TIME = /[T ](\d\d):?(\d\d)(?::?(\d\d(?:[.,]\d+)?))? ?(?:Z|UTC|([+-])(\d\d)(?::?(\d\d))?)?/;
const DATE = new RegExp(`^${DAY.source}(?:${TIME.source})?$`, "i");

export const SECONDS_IN_DAY = 86_400;

/** Days since the start of 1970, or NaN if the cell is no date. A time with no zone is in UTC. */
export function daysOf(cell: string): number {
  const match = DATE.exec(cell);
  if (match === null) return Number.NaN;
  const [, year, , month = match[5], day = "1", , hour = "0", minute = "0", second = "0", sign, ...zone] = match;
  const [zoneHours, zoneMinutes, seconds] = [...zone, second].map((text = "0") => Number(text.replace(",", ".")));
  const date = new Date(0);
  date.setUTCFullYear(Number(year), Number(month) - 1, Number(day));
  const time = 3600 * Number(hour) + 60 * Number(minute) + seconds;
  // A Date rolls a day that the month lacks into the next. ISO 8601 allows 24:00, and a leap second.
  const isReal = date.getUTCMonth() === Number(month) - 1 && time <= SECONDS_IN_DAY && seconds < 61;
  if (!isReal || Number(minute) > 59 || zoneHours > 23 || zoneMinutes > 59) return Number.NaN;
  const offset = (sign === "-" ? -60 : 60) * (60 * zoneHours + zoneMinutes);
  return (date.getTime() / 1000 + time - offset) / SECONDS_IN_DAY;
}

/** Whether the cell is a date and could not be a number. */
export function isDate(cell: string): boolean {
  return /\D/.test(cell) && !Number.isNaN(daysOf(cell));
}
