/* What programs/import.c runs. Returns the exit status. */
#pragma once

int plugin_main(void);
