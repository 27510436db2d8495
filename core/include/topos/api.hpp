#pragma once

/// Marks a function, class or variable that the shared libraries export. All else in them is
/// hidden.
#define TOPOS_API __attribute__((visibility("default")))
