/* Calls that the spy driver fails when it is told `fail-doomed`, and that any other accepts. The
 * client cannot tell them from good ones, so it defers them. */
#pragma once

enum { DOOMED_VALUE = 0x0BADCA11, DOOMED_SIZE = 1237, DOOMED_GRID = 7 };
