// A view and all its settings are in the address's fragment, such as #/map?at=subnet:blue, so that each can be shared.

export function link(view, settings = {}) {
  const given = Object.entries(settings).filter(([, value]) => value);
  const query = new URLSearchParams(given).toString().replaceAll("%2F", "/").replaceAll("%3A", ":");
  return `#/${view}${query && "?"}${query}`;
}

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view, settings: Object.fromEntries(new URLSearchParams(query)) };
}

// go shows a view. If it is shown already, it is asked again.
export function go(view, settings) {
  const before = location.href;
  location.hash = link(view, settings);
  if (location.href === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

// showIn gives each control of a form its setting. A list gains a choice that only a link has.
export function showIn(form, settings) {
  for (const control of form.querySelectorAll("[name]")) {
    const value = settings[control.name] ?? "";
    const isUnlisted = control.options && ![...control.options].some((option) => option.value === value);
    if (isUnlisted) control.add(new Option(value, value));
    if (control.type === "checkbox") control.checked = value !== "";
    else control.value = value;
  }
}
