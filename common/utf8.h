#pragma once

/*
 * Puts '?' for each byte of a control character and of malformed UTF-8. One malformed label would
 * make Prometheus discard the whole scrape.
 */
void utf8_clean(char *text);
