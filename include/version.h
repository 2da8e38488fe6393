#pragma once

#define RAILSCOPE_VERSION "0.3.0"
