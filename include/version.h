#pragma once

#define RAILSCOPE_VERSION "0.2.0"
