// The server keeps only each coin's latest figures, so a course is what this page has seen.

const MAX_POINTS = 600;
const MAX_COINS = 500;

const courses = new Map();

/** Columns for a chart: position, the stretch's share of heads, and its safe interval. */
export const newCourse = () => [[], [], [], []];

export function extend(course, position, summary) {
  if (position <= course[0].at(-1)) return;
  [position, summary.recent_mean, summary.safe_low, summary.safe_high].forEach((value, column) => {
    course[column].push(value);
    course[column].splice(0, course[column].length - MAX_POINTS);
  });
}

/** Add to a real coin's course, and forget the coin that has gone unseen for longest. */
export function remember(summary, nowMs) {
  const course = courses.get(summary.coin) ?? newCourse();
  courses.delete(summary.coin);
  courses.set(summary.coin, course);
  if (courses.size > MAX_COINS) courses.delete(courses.keys().next().value);
  extend(course, nowMs / 1000, summary);
  return course;
}
