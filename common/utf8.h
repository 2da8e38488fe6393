#ifndef RAILSCOPE_EXPORTER_UTF8_H
#define RAILSCOPE_EXPORTER_UTF8_H

/*
 * Puts '?' for each byte of a control character and of malformed UTF-8. One malformed label would
 * make Prometheus discard the whole scrape.
 */
void utf8_clean(char *text);

#endif
