// A new routine starts in the reader's own time zone.

const select = document.querySelector("select[data-own-zone]");
const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (select && [...select.options].some(({ value }) => value === own)) select.value = own;
