/* What the probe asks at load of the agent, which is linked into the same library. */
#pragma once

/* Called once, in a process that will have a ledger. */
void fm_agent_init(void);

/* Writes the variables that bear on advice to the ledger. */
void fm_agent_publish_settings(void);
