/* NCCL copies its configuration files into the environment before it loads a plugin. So do we. */
#pragma once

/*
 * Reads NCCL_CONF_FILE, or else ~/.nccl.conf, and then /etc/nccl.conf. A variable that is set keeps
 * its value. `warn` is told of each line that NCCL would not read as it was meant.
 */
void nccl_conf_load(void (*warn)(const char *warning));

/* The file and line that set this variable, as in /etc/nccl.conf:3, or NULL if none did. */
const char *nccl_conf_origin(const char *name);
