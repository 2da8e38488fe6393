#pragma once

/*
 * State files outlive their processes, as evidence, and the exporter removes them. On a node with
 * no exporter they would fill /dev/shm, so this removes all but the newest few of this user's.
 */
void cleanup_ended_files(int directory);
