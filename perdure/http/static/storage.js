// What outlives a reload. It belongs to one tab, so two tabs can be two people.

const scoped = (name) => `perdure ${location.pathname} ${name}`;

export const stored = (name) => JSON.parse(sessionStorage.getItem(scoped(name)));

export function store(name, value) {
  if (value == null) sessionStorage.removeItem(scoped(name));
  else sessionStorage.setItem(scoped(name), JSON.stringify(value));
}

export function forgetAll() {
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith(scoped(""))) sessionStorage.removeItem(key);
}
