// Report the viewer's time zone with every request, including downloads.
document.cookie = `ebm-workbench-time-zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; SameSite=Lax`;
