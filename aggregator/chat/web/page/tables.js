// An answer's tables. No column is ever cut off: a figure that is cut is a wrong one.

// A table that is too wide is set tighter, and if that is not enough each row becomes a block.
export function fitting(table) {
  const heads = [...table.querySelectorAll("th")].map((head) => head.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.head = heads[cell.cellIndex];
  let width;
  table.fit = (room) => {
    if (room <= 0 || room === width) return;
    width = room;
    for (const layout of ["", "tight", "stacked"]) {
      table.className = layout;
      if (table.scrollWidth <= table.clientWidth) break;
    }
  };
  return table;
}
