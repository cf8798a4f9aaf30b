/** Builds each view's URL. The matching routes are in `app.tsx`. */
export const links = {
  competition: (competition: string) => `/${competition}`,
  live: (competition: string) => `/${competition}/live`,
  rules: (competition: string) => `/${competition}/rules`,
  history: (competition: string, page?: number) => `/${competition}/history${page ? `/${page}` : ""}`,
  entries: (competition: string, page?: number) => `/${competition}/entries${page ? `/${page}` : ""}`,
  entry: (competition: string, id: number) => `/${competition}/entry/${id}`,
  event: (competition: string, eventId: string) => `/${competition}/event/${eventId}`,
  /** `unitNumber` is 1-based, in the order of the event's `units`. */
  unit: (competition: string, eventId: string, unitNumber: number) => `/${competition}/event/${eventId}/${unitNumber}`,
  entrant: (hotkey: string) => `/entrant/${encodeURIComponent(hotkey)}`,
};
