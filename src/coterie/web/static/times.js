// Times in the reader's own zone and language.

const DAY = 86_400_000;
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const dated = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const distant = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function localise(root) {
  const now = new Date();
  for (const time of root.querySelectorAll("time[datetime]")) {
    const at = new Date(time.dateTime);
    const today = at.toDateString() === now.toDateString();
    time.textContent = (today ? clock : Math.abs(now - at) < 300 * DAY ? dated : distant).format(at);
    time.title = at.toLocaleString();
  }
}
