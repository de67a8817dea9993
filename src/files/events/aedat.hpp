#pragma once

// The versions of AEDAT. Each reader starts after the line that states the version.

#include "files/events/event.hpp"
#include "files/formats/byte_cursor.hpp"

namespace gsyn {

void read_aedat2(ByteCursor& cursor, const EventVisitor& visit);
void read_aedat3(ByteCursor& cursor, const EventVisitor& visit);
void read_aedat4(ByteCursor& cursor, const EventVisitor& visit);

}  // namespace gsyn
