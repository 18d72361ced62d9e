// Places the person among the others. cohort.js calls this. Users' text enters the page only as text nodes.
window.showCohort = (cohort) => {
  const me = cohort.names.indexOf(JSON.parse(document.getElementById("participant").textContent));
  if (me < 0) return;
  const find = (id) => document.getElementById(id) ?? document.createElement("p");
  const add = (parent, tag, text = "", className = "") => parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
  const shape = (parent, tag, attributes) => {
    const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  };
  const number = (value) => value.toPrecision(Math.abs(value) < 100 ? 3 : 4).replace("-", "−");

  for (const [id, folder] of [["previous", cohort.folders[me - 1]], ["next", cohort.folders[me + 1]]]) {
    if (folder) Object.assign(find(id), { href: `../../${folder}/report.html`, hidden: false });
  }
  Object.assign(find("classifier-doubt"), { textContent: cohort.classifier_doubt, hidden: !cohort.classifier_doubt });

  const key = find("standing-key"), table = find("standing-table");
  const measures = cohort.measures.filter((each) => each.values[me] !== null);
  key.textContent = cohort.names.length > 1 ? "Each dot is a person's mean of both sides, and the bar is this person. " : "This study has nobody else.";
  if (cohort.names.length === 1) return;
  for (const [group, colour] of cohort.groups.length > 1 ? cohort.groups : []) {
    const entry = add(key, "span", "", "key");
    add(entry, "i").style.background = colour;
    entry.append(group);
  }
  const withReference = measures.some((each) => each.reference_mean), head = add(table, "tr");
  add(head, "th", "Measure");
  for (const title of ["This person", ...(withReference ? [`Mean of ${cohort.reference}`] : []), "Higher than", "Least", "", "Most"]) add(head, "th", title, "number");

  for (const { key: measure, title, values, reference_mean } of measures) {
    const known = values.filter((value) => value !== null), least = Math.min(...known), most = Math.max(...known);
    const across = (value) => 8 + 344 * (most > least ? (value - least) / (most - least) : 0.5);
    const row = Object.assign(add(table, "tr"), { id: measure });
    add(row, "td", title, "name");
    const rank = `${known.filter((value) => value < values[me]).length} of ${known.length - 1}`;
    for (const text of [number(values[me]), ...(withReference ? [reference_mean] : []), rank]) add(row, "td", text, "number");
    add(row, "td", number(least), "number faint");
    const strip = shape(add(row, "td"), "svg", { width: 360, height: 24 });
    for (const [group, colour] of cohort.groups) {
      // Heights follow the golden ratio, which spreads any number of dots evenly.
      const dots = values.map((value, index) => (value !== null && cohort.group_of[index] === group ? `M${across(value)} ${4 + 16 * ((0.618034 * index) % 1)}h0` : ""));
      shape(strip, "path", { d: dots.join(""), stroke: colour, "stroke-width": known.length > 200 ? 2.5 : 5, "stroke-linecap": "round", opacity: 0.65 });
    }
    shape(strip, "path", { d: `M${across(values[me])} 0v24`, stroke: "#22303c", "stroke-width": 3 });
    add(row, "td", number(most), "number faint");
    for (const span of reference_mean ? document.querySelectorAll(`[data-against=${measure}]`) : []) span.textContent = `, against ${reference_mean} in ${cohort.reference}`;
  }
  table.hidden = false;
};
document.head.append(Object.assign(document.createElement("script"), { src: "../../cohort.js" }));
