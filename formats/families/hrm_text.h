/* HRM-Text's recurrence. The first half of the layers is the low stack and the second the high one. Each high
 * cycle is some passes through the low stack and then one through the high stack. */
#ifndef FORMATS_FAMILIES_HRM_TEXT_H
#define FORMATS_FAMILIES_HRM_TEXT_H

/* In qf_config.own. */
enum { QF_HIGH_CYCLES, QF_LOW_CYCLES };

#endif
